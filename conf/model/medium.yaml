description: Width 128, 4 layers, 4 heads of the papers' size, 64
width: 128
layers: 4
heads: 4
head_size: 64
