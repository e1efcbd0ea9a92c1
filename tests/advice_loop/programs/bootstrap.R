# Refits a linear model to resampled rows.
set.seed(5)
rows <- 1e6
table <- data.frame(x = rnorm(rows), z = runif(rows))
table$y <- 2 * table$x - table$z + rnorm(rows)
slopes <- replicate(12, {
  chosen <- sample.int(rows, replace = TRUE)
  coef(lm(table$y[chosen] ~ table$x[chosen] + table$z[chosen]))[[2]]
})
cat(sprintf("%.6f\n", mean(slopes)))
