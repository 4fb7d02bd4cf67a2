description: Width 32, 2 layers, 4 heads; for trying things out
width: 32
layers: 2
heads: 4
