description: A penalty that is a trained power of the distance
label: BAM
paper: https://arxiv.org/abs/2505.22842
_target_: posbench.schemes.bam.Bam
