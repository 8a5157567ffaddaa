"""Teaching the namer, on close looks at a batch's small objects and at what is taken for one."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import roi_align

from casa_perception.inference.naming import LOOK_SIDE_SHARE, NAMED_STRIDE_PX
from casa_perception.network.namer import Namer
from casa_perception.network.network import Predictions
from casa_perception.training.batches import Batch
from casa_perception.training.box_features import FEATURE_COUNT
from casa_perception.training.losses import boxes_of, grid_of
from casa_perception.training.recipe import Recipe

# Sizes are the roots of areas. What lies between these two is neither named nor called nothing.
_LARGEST_NAMED_PX, _SMALLEST_OTHER_PX = 40, 56
_NOTHING_SHARE = 0.2
# About how far a found box is from its label, beside its side.
_PLACE_SPREAD, _SIZE_SPREAD = 0.04, 0.1
_MARGIN_PX = 16
_LABEL_SMOOTHING = 0.02


def _sizes_px(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()


@torch.no_grad()
def _false_boxes(predictions: Predictions, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
    """The frames and boxes of P3's strongest cells that touch no small object."""
    is_small = _sizes_px(batch.boxes) < _SMALLEST_OTHER_PX
    small = batch._replace(boxes=batch.boxes[is_small], frame_ids=batch.frame_ids[is_small])
    is_taken = small.box_mask(NAMED_STRIDE_PX).flatten(1) > 0
    cell_count, found = is_taken.shape[1], predictions.one_to_one
    logits = found.logits[:, :cell_count, 0].masked_fill(is_taken, -torch.inf).flatten()
    strongest = logits.topk(min(count, len(logits)))
    places = strongest.indices[strongest.values.isfinite()]
    frame_ids, cells = places // cell_count, places % cell_count
    grid = grid_of(batch, (NAMED_STRIDE_PX,))
    return frame_ids, boxes_of(found.boxes[frame_ids, cells].float(), grid[cells])


def close_looks(frames: Tensor, frame_ids: Tensor, boxes: Tensor, side_px: int) -> Tensor:
    """What `draw_look` gives for each box, all at once."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 + _MARGIN_PX
    reaches = LOOK_SIDE_SHARE / 2 * (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True)
    squares = torch.cat([frame_ids[:, None], centres - reaches, centres + reaches], dim=1)
    padded = functional.pad(frames.permute(0, 3, 1, 2).float(), [_MARGIN_PX] * 4, "replicate")
    looks = roi_align(padded, squares, side_px, sampling_ratio=1, aligned=True)
    return looks.permute(0, 2, 3, 1).contiguous()


def _shaken(boxes: Tensor, generator: torch.Generator) -> Tensor:
    noise = torch.randn(len(boxes), 3, generator=generator).to(boxes.device)
    sides = boxes[:, 2:] - boxes[:, :2]
    shifts = _PLACE_SPREAD * sides.amax(1, keepdim=True) * noise[:, :2]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 + shifts
    halves = sides / 2 * (_SIZE_SPREAD * noise[:, 2:]).exp()
    return torch.cat([centres - halves, centres + halves], dim=1)


def _lessons(batch: Batch, objects: Tensor, count: int, class_count: int) -> tuple[Tensor, Tensor]:
    """Class shares and a teacher's features, for the objects and then for the false boxes."""
    classes = batch.boxes.new_zeros(count, class_count + 1)
    taught = batch.boxes.new_zeros(count, FEATURE_COUNT)
    classes[len(objects) :, -1] = 1
    if len(batch.class_shares):
        classes[: len(objects), :-1] = batch.class_shares[objects]
        taught[: len(objects)] = batch.box_features[objects]
    else:
        classes[: len(objects)].scatter_(1, batch.class_ids[objects, None], 1)
    return classes, taught


class NamingLoss(nn.Module):
    def __init__(self, namer: Namer, look_px: int, recipe: Recipe) -> None:
        super().__init__()
        self._look_px, self._recipe = look_px, recipe
        self.reader = nn.Linear(namer.class_layers.in_channels, FEATURE_COUNT)

    def forward(self, namer: Namer, predictions: Predictions, batch: Batch, seed: int) -> Tensor:
        recipe, generator = self._recipe, torch.Generator().manual_seed(seed)
        false_count = round(_NOTHING_SHARE * recipe.looks)
        objects = (_sizes_px(batch.boxes) < _LARGEST_NAMED_PX).nonzero()[:, 0]
        if not len(objects):  # It would learn that nothing is ever there.
            return 0 * namer.class_layers.weight.sum()
        order = torch.randperm(len(objects), generator=generator)
        objects = objects[order[: recipe.looks - false_count].to(objects.device)]
        false_frame_ids, false_boxes = _false_boxes(predictions, batch, false_count)
        frame_ids = torch.cat([batch.frame_ids[objects], false_frame_ids])
        boxes = _shaken(torch.cat([batch.boxes[objects], false_boxes]), generator)
        looks = close_looks(batch.frames, frame_ids, boxes, self._look_px)
        classes, taught = _lessons(batch, objects, len(looks), namer.class_layers.out_channels)
        features = namer.features(looks)
        logits = functional.pad(namer.class_layers(features).flatten(1).float(), (0, 1))
        loss = functional.cross_entropy(logits, classes, label_smoothing=_LABEL_SMOOTHING)
        guess = self.reader(features.flatten(1)).float()
        unlikeness = (1 - functional.cosine_similarity(guess, taught)) * taught.any(1)
        return loss + recipe.box_teacher_weight * unlikeness.mean()
