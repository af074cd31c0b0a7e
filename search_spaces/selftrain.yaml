# Every point shares one teacher.
selftrain.share: {uniform: [0.2, 1.0]}
