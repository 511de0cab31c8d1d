# @package generators
pigeonhole:
  holes: 3
  spare_pigeon: true
