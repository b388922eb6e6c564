name: reml
