# The third stage of the shipped `pests`, on the same sets. The detail pathway learns alone.
pathway: detail
input_px: [320, 320]
crop_px: 224
epochs: 25
optimiser: muon
batch: 16
learning_rate: 0.005
finishing_share: 0
class_weight: 0.6
zoom_range: [0.9, 1.2]
exact_share: 0.8
mosaic_share: 0
cutout_share: 0
noise_share: 0.1
flight_blur_share: 0
bayer_share: 0.25
set_shares: [0.12, 0.03, 0.64, 0.17, 0.04]
background_share: 0.2
