# Local ordinary kriging of samples.txt at points.txt. Prints the wall and CPU seconds of the kriging alone.
suppressMessages(library(gstat))
stated <- as.numeric(commandArgs(trailingOnly = TRUE))
samples <- read.table("samples.txt", col.names = c("x", "y", "value"))
points <- read.table("points.txt", col.names = c("x", "y"))
model <- vgm(nugget = stated[1], psill = stated[2], model = "Exp", range = stated[3])
took <- system.time(kriged <- krige(value ~ 1, ~ x + y, samples, points, model, nmax = stated[4], debug.level = 0))
write.table(kriged[c("var1.pred", "var1.var")], "kriged.txt", row.names = FALSE, col.names = FALSE)
cat(took[["elapsed"]], took[["user.self"]] + took[["sys.self"]])
