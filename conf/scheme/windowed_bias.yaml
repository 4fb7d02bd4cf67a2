description: A trained bias within a few ids; meant for coupled ids
label: Windowed bias
_target_: posbench.schemes.windowed_bias.WindowedBias
radius: 2
candidates: {radius: [2, 8, 32]}
