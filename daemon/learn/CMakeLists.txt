tanhd_module(learn
  SOURCES
    blend.c card.c follower.c gate.c learned.c lesson.c linear.c monitor.c outliers.c outlook.c
    physics.c population.c recipe.c round.c scaling.c schedule.c score.c track.c
  USES base rows)
