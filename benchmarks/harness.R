# Runs one R script for harness.py. The script reads `input` and assigns its result to `output`.

arguments <- commandArgs(trailingOnly = TRUE)
script <- arguments[1]
input <- jsonlite::fromJSON(arguments[2])

# The median CPU time of operation() after a warm-up call.
measure_cpu_seconds <- function(operation, repeats = 5) {
  operation()
  median(replicate(repeats, sum(system.time(operation())[c("user.self", "sys.self")])))
}

# Compiles and loads NAME.cpp from beside the script, unless the same source is already compiled.
load_template <- function(name) {
  source_file <- file.path(dirname(script), paste0(name, ".cpp"))
  cache <- tools::R_user_dir("metacurve", "cache")
  directory <- file.path(cache, packageVersion("TMB"), tools::md5sum(source_file))
  library_file <- TMB::dynlib(file.path(directory, name))
  if (!file.exists(library_file)) {
    dir.create(directory, recursive = TRUE, showWarnings = FALSE)
    file.copy(source_file, directory)
    TMB::compile(file.path(directory, basename(source_file)), flags = "-O2 -w", frameoperation = "TMBad")
  }
  dyn.load(library_file)
}

source(script)
jsonlite::write_json(output, arguments[3], auto_unbox = TRUE, digits = NA, na = "null")
