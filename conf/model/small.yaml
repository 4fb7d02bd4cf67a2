description: Width 64, 4 layers, 4 heads; the default
defaults:
  - /base/model@_here_
