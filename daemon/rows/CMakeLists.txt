tanhd_module(rows
  SOURCES batch.c cells.c copy.c live.c row_recipe.c row_recipe_check.c row_recipe_json.c
          sample_set.c series.c window.c window_losses.c
  USES base PkgConfig::jansson)
