# What large models show past their context. Each entry is a column of a paper's table, in the form
# that an experiment's `references` have.

# What a reader would guess with no experiment: that these schemes beat the rest.
rules:
  text: {words: bounded bias beats the rest, schemes: [alibi, kerple]}
  retrieval:
    words: windows with global layers beat the rest
    schemes: [swan, swan_unscaled, swan_windows_first, swan_global_first, swan_global_last]

# `needle`'s recipe was chosen with these in view.
fitted:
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

# These were not seen when the recipe was chosen, and were picked without sight of the results here.
# Each was read from a transcription of the paper's PDF. Where a table offers a choice, it is the
# largest model, the first corpus, and the needle test that asks for one key among several.
held_out:
  # Table 1: models of 162M weights, trained on 4,096 tokens. It prints losses, which are given
  # above each column in its order, and the scores are e to those.
  # 3.261, 3.260, 3.397, 3.281, 3.244
  - &scale_invariant
    source: Scale-invariant attention, arXiv 2505.17083
    where: *plain
    metric: perplexity
    times: 1
    scores: {rope: 26.08, proportional_rope: 26.05, nope: 29.87, alibi: 26.60, scale_invariant: 25.64}
  # 3.936, 3.984, 6.430, 3.272, 3.235
  - <<: *scale_invariant
    times: 4
    scores: {rope: 51.21, proportional_rope: 53.73, nope: 620.17, alibi: 26.36, scale_invariant: 25.41}
  # 5.260, 5.735, 8.125, 3.270, 3.247
  - <<: *scale_invariant
    times: 16
    scores: {rope: 192.48, proportional_rope: 309.51, nope: 3377.87, alibi: 26.31,
      scale_invariant: 25.71}

  # Table 3: Llama-2 and Llama-2-SWA at 1.3B weights, trained on 4,096 tokens, where they are equal.
  - &samba
    source: Samba, arXiv 2406.07522
    where: *plain
    metric: perplexity
    times: 2
    scores: {rope: 44.32, sliding_window: 7.37}
  - <<: *samba
    times: 4
    scores: {rope: 249.64, sliding_window: 7.21}

  # Table 2: models of 120M weights on Wikipedia, trained on 512 tokens. Its "NoPE SSMax" is
  # logit_scaling.
  - source: BAM, arXiv 2505.22842
    where: *plain
    metric: perplexity
    times: 1
    scores: {sinusoidal: 18.9310, alibi: 18.5452, nope: 19.8609, bam: 18.9281, rope: 18.3599,
      logit_scaling: 20.3899}

  # Table 3: PhoneBook look-ups by models of 760M weights, trained on 4,096 tokens.
  - &path
    source: PaTH, arXiv 2505.16381
    where: *plain
    metric: exact_match
    times: 1
    scores: {rope: 0.156, forget_gate: 0.385, path: 0.208, path_fox: 0.938}
  - <<: *path
    times: 2
    scores: {rope: 0, forget_gate: 0.177, path: 0, path_fox: 0.666}

  # Table 1: multi-key needles retrieved by models of 494M weights, trained on 1,024 tokens. Its
  # "RNoPE-SWA" is cohere2's layout.
  - source: DroPE, arXiv 2512.12167
    where: *plain
    metric: exact_match
    times: 2
    scores: {rope: 0, alibi: 0, nope: 0.362, cohere2: 0.256}
