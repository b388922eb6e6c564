name: mle
