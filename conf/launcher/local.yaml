description: Worker processes on this machine
defaults:
  - /base/launcher@_here_
