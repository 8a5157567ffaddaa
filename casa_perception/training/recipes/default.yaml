# Every recipe starts from this one and lists only what it changes.

# The network. With `start`, it is the checkpoint's instead.
size: nano # nano, nano-wide, nano-detail, paper, or teacher, which only teaches.
dasa: true
acg: true
hfpn: true
attended_levels: null # Those that get DASA and ACG, such as [3, 4, 5]. null is the size's own.
pretrained: true # Start the backbone from ImageNet.
start: null # A shipped model's name or a checkpoint, to fine-tune.
reshape: false # Build the network above even so, and take those of its weights that fit.

# null is chosen from the photos and the sizes of their labels.
input_px: null # The network's [height, width].
tile_zoom: null # Cut frames into tiles after scaling them by this.
epochs: null

pathway: both # Of nano-detail, `detail`, `backbone` or `namer` can learn alone, which is quicker.
optimiser: adamw # muon learns more in a step, but is slow on a CPU without bfloat16.
batch: 12 # Crops in each step, over all processes together.
looks: 40 # The most close looks that a namer learns from in a step, in each process.
learning_rate: 0.002 # The rate warms up to this, then follows a cosine down to a hundredth.
backbone_rate_share: 0.2 # At the full rate it forgets ImageNet.
backbone_statistics: true # false keeps its batch-norm statistics, which small batches spoil.
frozen_share: 0.0 # The first share of the run leaves the backbone, a detail pathway and a namer alone.
start_blend: 0.0 # The backbone ends this share of the way back to its first weights,
blend_whole: false # or all of the network does, which keeps more of what `start` knew.
finishing_share: 0.15 # The last share has fixed batch-norm statistics and more whole frames,
quantisation_aware: true # and rounds as INT8 will.
seed: 0

losses: plain # SIoU and cross-entropy. casa: SIoU and Varifocal. pod: CIoU and focal.
edge_weight: 0.1 # ACG's edge loss, which falls to zero at two thirds of the run.
box_weight: 5 # Beside 1 for the scores.
class_weight: 1.5
teacher: null # A checkpoint of the size `teacher`, whose answers are learnt too. null is DINOv2 small.
teacher_weight: 0 # Above 0, the network also learns the teacher's features,
teacher_share: 1.0 # on this share of each step's views. On a CPU it is the slowest part.
box_teacher_weight: 0 # Above 0, a namer learns the features that a data set keeps for its boxes.

crop_px: 256
multi_scale: false # Vary the crop by a quarter from step to step.
zoom_range: [0.67, 1.5] # Beside the scale at which the network sees a whole photo.
exact_share: 0.25 # Of the views, which are only shifted and flipped, and so stay sharp.
# The share of the views that get each of these. All get affine and HSV changes.
mosaic_share: 0.6
frame_mosaic_share: 0.0 # The same for whole frames, which small photos do not fill.
mixup_share: 0.0 # Two views in one, each half seen through the other.
paste_share: 0.0 # Objects cut out of other photos by their YOLO polygons.
soil_share: 0.0 # Another colour and contrast for all that is not green.
light_share: 0.0 # Harder or flatter light, and soft shadows.
cutout_share: 0.2
noise_share: 0.2
flight_blur_share: 0.15 # Motion blur, or the softness of a lower resolution.
bayer_share: 0.0 # Seen through a Bayer sensor, which smears the colours of what is a few pixels wide.
set_shares: null # How often each labelled set is drawn, in order. null follows their sizes.
background_share: 0.25 # The share of the views that come from --background, if it is given.
rendered: 0 # Photos of rendered canopy with leaf spots to mix in.
