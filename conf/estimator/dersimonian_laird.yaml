name: dersimonian_laird
