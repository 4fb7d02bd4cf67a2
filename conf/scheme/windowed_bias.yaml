description: A trained bias within a few ids; meant for coupled ids
label: Windowed bias
_target_: posbench.schemes.windowed_bias.WindowedBias
radius: 2 # posbench's choice, by no rule: two columns on each side
candidates: {radius: [2, 8, 32]}
