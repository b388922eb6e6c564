# Notes the files and environment variables that the user's code uses, as provenance/recording.py
# does for Python's. Nearly all of R opens files through these few functions.

used <- NULL  # in threes: the kind of use, the name, and the working directory

note_file <- function(use, path) {
  if (!is.character(path) || length(path) != 1L || is.na(path)) return()
  if (path %in% c("", "stdin", "clipboard") || grepl("://", path, fixed = TRUE)) return()
  path <- path.expand(path)
  if (!any(startsWith(path, c(R.home(), .libPaths(), tempdir())))) {
    used <<- c(used, use, enc2utf8(path), enc2utf8(getwd()))
  }
}

note_opening <- function(path, mode) {
  use <- if (grepl("^[wa]", mode)) "write" else if (grepl("^r[tb]?$", mode)) "read" else "open"
  note_file(use, path)
}

note_listing <- function(folders) for (folder in folders) note_file("list", folder)

note_variables <- function(names) {
  # Packages look at many variables, such as TERM, that no fit depends on.
  if (identical(topenv(parent.frame(2L)), globalenv())) {
    for (name in names) used <<- c(used, "variable", name, "")
  }
}

watch <- function(name, first) {
  own <- baseenv()[[name]]
  body(own) <- call("{", first, body(own))
  unlockBinding(name, baseenv())
  assign(name, own, baseenv())
  lockBinding(name, baseenv())
}

watch_files_and_variables <- function() {
  for (name in c("file", "gzfile", "bzfile", "xzfile")) {
    watch(name, bquote(.(note_opening)(description, open)))
  }
  for (name in c("list.files", "dir")) watch(name, bquote(.(note_listing)(path)))
  watch("dyn.load", bquote(.(note_file)("read", x)))
  watch("Sys.getenv", bquote(.(note_variables)(x)))
}
