# The last stage of the shipped `pests`, on the same sets. The namer learns alone.
pathway: namer
input_px: [320, 320]
crop_px: 224
epochs: 7
optimiser: muon
batch: 8
looks: 130
learning_rate: 0.001
backbone_rate_share: 1.0
finishing_share: 0.02
box_teacher_weight: 5
zoom_range: [0.9, 1.25]
exact_share: 0.7
mosaic_share: 0
cutout_share: 0
noise_share: 0.15
flight_blur_share: 0.05
bayer_share: 0.3
set_shares: [0.08, 0.02, 0.3, 0.35, 0.25]
background_share: 0.25
