# The third stage of the shipped `pests`, on the same sets. The detail pathway learns alone.
pathway: detail
input_px: [320, 320]
crop_px: 224
epochs: 60
optimiser: muon
batch: 96
learning_rate: 0.006
finishing_share: 0.04
class_weight: 4
box_teacher_weight: 16
zoom_range: [0.9, 1.2]
exact_share: 0.7
mosaic_share: 0
cutout_share: 0
flight_blur_share: 0
bayer_share: 0.35
set_shares: [0.06, 0.02, 0.37, 0.55]
background_share: 0.15
