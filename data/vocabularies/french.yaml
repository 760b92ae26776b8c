# The longest phrase that matches is used, so a pair of words can change its order.
levels: [goto]
words:
  You are in a grid world.: Tu es dans un monde quadrillé.
  Play.: Joue.
  Goal: But
  go to the: aller à la
  go to a: aller à une
  You see a wall: Tu vois un mur à
  You see a: Tu vois une
  You carry a: Tu portes une
  wall: mur
  step: pas
  steps: pas
  and: et
  forward: devant
  left: à gauche
  right: à droite
  in front: en face
  carried: en main
  one: un
  two: deux
  three: trois
  four: quatre
  five: cinq
  six: six
  turn left: tourner à gauche
  turn right: tourner à droite
  go forward: aller tout droit
  pick up: attraper
  drop: lâcher
  toggle: basculer
  sleep: dormir
  do nothing: ne rien faire
  think: réfléchir
  red key: clef rouge
  green key: clef verte
  blue key: clef bleue
  purple key: clef violette
  yellow key: clef jaune
  grey key: clef grise
  red ball: balle rouge
  green ball: balle verte
  blue ball: balle bleue
  purple ball: balle violette
  yellow ball: balle jaune
  grey ball: balle grise
  red box: boîte rouge
  green box: boîte verte
  blue box: boîte bleue
  purple box: boîte violette
  yellow box: boîte jaune
  grey box: boîte grise
