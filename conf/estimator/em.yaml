name: em
