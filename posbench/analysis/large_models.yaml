# What large models show past their context. Each entry of `references` is a column of a paper's
# table, in the form that an experiment's `references` have. `needle`'s recipe was chosen with all
# of these in view.

# What a reader would guess with no experiment: that these schemes beat the rest.
rules:
  text: {words: bounded bias beats the rest, schemes: [alibi, kerple]}
  retrieval:
    words: windows with global layers beat the rest
    schemes: [swan, swan_unscaled, swan_windows_first, swan_global_first, swan_global_last]

references:
  # Table 1: models of 334M weights, trained on 1,024 tokens.
  - &cable
    source: CABLE, arXiv 2503.08067
    where: &plain
      task: needle
      positions: sequential
      model.kind: transformer
      train.from: null
      eval.extension: none
    metric: perplexity
    times: 2
    scores: {alibi: 16.56, kerple: 16.28, fire: 19.60, t5: 38.32, rope: 38.95, sinusoidal: 219.80}
  - <<: *cable
    times: 4
    scores: {alibi: 16.67, kerple: 16.78, fire: 101.98, t5: 243.69, rope: 146.72, sinusoidal: 1058.84}
  - <<: *cable
    times: 8
    scores: {alibi: 17.23, kerple: 20.32, fire: 383.08, t5: 799.53, rope: 361.26, sinusoidal: 2485.84}

  # Table 2: models of 247M weights, trained on 512 tokens. Its lengths are 1,012, 2,512 and 4,512,
  # and each stands at the nearest length that is scored here. At the training length, neither this
  # table nor CABLE's has a clear pair.
  - &alibi
    source: ALiBi, arXiv 2108.12409
    where: *plain
    metric: perplexity
    times: 2
    scores: {alibi: 18.73, t5: 18.79, rope: 21.37, sinusoidal: 43.54}
  - <<: *alibi
    times: 4
    scores: {alibi: 18.41, t5: 20.41, rope: 31.58, sinusoidal: 132.41}
  - <<: *alibi
    times: 8
    scores: {alibi: 18.41, t5: 25.91, rope: 39.15, sinusoidal: 209.37}

  # Table 5: needles retrieved by models of 0.5B weights and 24 layers, trained on 1,024 tokens.
  - &swan
    source: SWAN-GPT, arXiv 2504.08719
    where: *plain
    metric: exact_match
    times: 1
    scores: {rope: 0.985, nope: 1, scaled_nope: 1, sliding_window: 0.601, swan_unscaled: 1, swan: 1,
      swan_windows_first: 1, swan_global_first: 0.599, swan_global_last: 1}
  - <<: *swan
    times: 2
    scores: {rope: 0, nope: 0, scaled_nope: 0.136, sliding_window: 0.285, swan_unscaled: 0.983,
      swan: 0.999, swan_windows_first: 0.999, swan_global_first: 0.316, swan_global_last: 0.993}
  - <<: *swan
    times: 4
    scores: {rope: 0, nope: 0, scaled_nope: 0, sliding_window: 0.127, swan_unscaled: 0.820,
      swan: 0.998, swan_windows_first: 0.895, swan_global_first: 0.113, swan_global_last: 0.564}
  - <<: *swan
    times: 8
    scores: {rope: 0, nope: 0, scaled_nope: 0, sliding_window: 0.057, swan_unscaled: 0.171,
      swan: 0.957, swan_windows_first: 0.808, swan_global_first: 0.044, swan_global_last: 0.183}
  - <<: *swan
    times: 16
    scores: {rope: 0, nope: 0, scaled_nope: 0, sliding_window: 0.022, swan_unscaled: 0.005,
      swan: 0.907, swan_windows_first: 0.725, swan_global_first: 0.017, swan_global_last: 0.057}
