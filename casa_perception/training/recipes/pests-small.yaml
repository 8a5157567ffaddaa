# The third stage of the shipped `pests`, on the same sets. The detail pathway learns alone.
pathway: detail
input_px: [320, 320]
crop_px: 224
epochs: 26
optimiser: muon
batch: 12
learning_rate: 0.006
finishing_share: 0
class_weight: 3
box_teacher_weight: 12
zoom_range: [0.9, 1.1]
exact_share: 0.7
mosaic_share: 0
cutout_share: 0
noise_share: 0.1
flight_blur_share: 0.05
set_shares: [0.07, 0.03, 0.9]
