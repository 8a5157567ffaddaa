# In place of `pests-large` on a GPU, with `teacher` set to what `pests-teacher` made.
# It has never run at this size.
reshape: true
size: nano-detail
dasa: false
pathway: backbone
input_px: [320, 320]
crop_px: 320
epochs: 80
optimiser: muon
batch: 224
finishing_share: 0.06
teacher_weight: 15
zoom_range: [0.6, 1.6]
mosaic_share: 0.45
mixup_share: 0.25
bayer_share: 0.05
set_shares: [0.82, 0.15, 0.02, 0.005, 0.005]
background_share: 0.1
