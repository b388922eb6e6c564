# Evaluates the calls that session.py sends. It keeps out of the global environment, which is the
# user's, and finds base R's functions first, whatever the user defines.
local(envir = new.env(parent = .BaseNamespaceEnv), {
  jit <- compiler::enableJIT(0)  # compiling what runs once would take longer than R's start
  address <- strsplit(Sys.getenv("SIMSTUDY_R"), " ", fixed = TRUE)[[1]]
  Sys.unsetenv("SIMSTUDY_R")
  for (part in c("definitions.R", "results.R", "watching.R")) {
    sys.source(file.path(paste(address[-(1:2)], collapse = " "), part), environment())
  }
  if (!l10n_info()$`UTF-8`) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
  # The order of a factor's levels, and so its baseline, must not depend on the machine.
  Sys.setlocale("LC_COLLATE", "C")
  channel <- socketConnection("127.0.0.1", as.integer(address[1]), open = "a+b",
    blocking = TRUE, timeout = 30 * 86400, options = "no-delay")
  writeBin(charToRaw(address[2]), channel)

  PLACES <- 256^(0:3)  # of the bytes of a length
  heard <- NULL
  generator <- NULL  # as the user's file left it; a fit may choose another kind

  .simstudy_load <- function(source, name, describe) {
    run <- function() {
      text <- strsplit(source, "\r\n|\r|\n")[[1]]
      code <- parse(text = text, srcfile = name, keep.source = FALSE, encoding = "UTF-8")
      for (statement in code) eval(statement, globalenv())
      code
    }
    before <- list(options = options(), variables = unclass(Sys.getenv()))
    if (describe) code <- suppressPackageStartupMessages(run()) else quietly(run())
    stats::runif(1)
    generator <<- globalenv()$.Random.seed
    if (describe) return(definitions(code, before))
    compiler::enableJIT(jit)
    NULL
  }

  .simstudy_prepare <- function(packages) {
    for (package in packages) quietly(requireNamespace(package, quietly = TRUE))
  }

  quietly <- function(work) utils::capture.output(invisible(suppressMessages(work)))

  refuse_to_quit <- function(...) stop("it called quit()", call. = FALSE)
  attach(name = "simstudy", warn.conflicts = FALSE, list(
    .simstudy_load = .simstudy_load, .simstudy_prepare = .simstudy_prepare,
    quit = refuse_to_quit, q = refuse_to_quit
  ))

  reply <- function(value, error = NULL) {
    answer <- list(value)
    if (!(is.null(error) && is.null(heard) && is.null(used))) {
      answer <- list(value, error, unique(heard), used)
      heard <<- used <<- NULL
    }
    content <- serialize(answer, NULL, xdr = FALSE, version = 2)
    writeBin(c(as.raw(length(content) %/% PLACES %% 256), content), channel)
  }

  requests <- list()
  answered <- 0L

  serve <- function() {
    global <- globalenv()
    repeat {
      if (answered == length(requests)) {
        size <- readBin(channel, "integer", endian = "little")
        if (!length(size)) base::quit("no")
        requests <<- unserialize(readBin(channel, "raw", size))
        answered <<- 0L
      }
      request <- requests[[answered <<- answered + 1L]]
      if (!is.null(generator)) global$.Random.seed <- generator
      set.seed(request[[3L]])
      value <- eval(request[[1L]], request[[2L]], global)
      reply(if (inherits(value, "simstudy_plain")) unclass(value) else plain(value))
    }
  }

  said <- function(condition) {
    call <- conditionCall(condition)
    where <- if (is.call(call) && is.name(call[[1L]])) as.character(call[[1L]]) else "eval"
    text <- enc2utf8(paste(conditionMessage(condition), collapse = " "))
    if (where %in% c("eval", "parse")) text else paste0("in ", where, "(): ", text)
  }

  hear <- function(warning) {
    level <- getOption("warn")
    if (level >= 2) stop(simpleError(conditionMessage(warning), conditionCall(warning)))
    if (level >= 0) heard <<- c(heard, said(warning))
    tryInvokeRestart("muffleWarning")
  }

  watch_files_and_variables()
  repeat reply(NULL, tryCatch(withCallingHandlers(serve(), warning = hear), error = said))
})
