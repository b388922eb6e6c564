name: paule_mandel
