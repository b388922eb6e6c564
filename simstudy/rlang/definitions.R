# What the user's file has defined, for script.py to take fingerprints of.

# With one of these, code may reach a global whose name it computes.
BY_NAME <- c(
  "get", "get0", "mget", "do.call", "match.fun", "getFunction", "parse", "str2lang",
  "str2expression", "call", "as.name", "as.symbol", "source", "sys.source"
)
EXACTLY <- c("keepInteger", "keepNA", "hexNumeric", "niceNames", "showAttributes")

definitions <- function(code, before) {
  global <- globalenv()
  names <- setdiff(ls(global, all.names = TRUE), ".Random.seed")
  now <- options()
  variables <- unclass(Sys.getenv())
  attached <- setdiff(search(), c(".GlobalEnv", "Autoloads", "simstudy"))
  own <- attached[!startsWith(attached, "package:")]
  state <- list(
    attached, RNGkind(), lapply(own, function(name) as.list(as.environment(name), sorted = TRUE)),
    now[intersect(names(now), c("contrasts", "na.action", "warn", "digits", "ts.eps"))],
    Filter(is.atomic, now[setdiff(names(now), names(before$options))]),
    unname(variables[setdiff(names(variables), names(before$variables))])
  )
  found <- list(
    globals = sapply(names, function(name) definition(global[[name]], name), simplify = FALSE),
    state = definition(state, ""),
    files = files_named_in(code),
    installation = paste(R.version.string, installed_packages())
  )
  structure(found, class = "simstudy_plain")
}

# Outside its functions.
files_named_in <- function(code) {
  if (is.character(code) && nchar(code, "bytes", FALSE) < 300L) {
    return(if (utils::file_test("-f", code)) path.expand(code))
  }
  if (is.expression(code) || (is.call(code) && !identical(code[[1L]], quote(`function`)))) {
    unlist(lapply(code, function(part) if (!missing(part)) files_named_in(part)), use.names = FALSE)
  }
}

installed_packages <- function() {
  files <- Sys.glob(file.path(.libPaths(), "*", "DESCRIPTION"))
  paste(basename(dirname(files)), file.size(files), as.double(file.mtime(files)), collapse = " ")
}

# Its content without comments or layout, and the names and packages that it mentions.
definition <- function(thing, name) {
  parts <- list()
  seen <- list()
  mentioned <- packages <- character()
  is_dynamic <- is_opaque <- FALSE
  add <- function(part) parts[[length(parts) + 1L]] <<- part

  walk <- function(x) {
    add(typeof(x))
    if (is.environment(x)) {
      walk_environment(as.environment(x))
    } else if (is.primitive(x)) {
      add(deparse(x))
    } else if (is.function(x) && isNamespace(environment(x))) {
      add(paste(deparse(x), collapse = "\n"))
      walk(environment(x))
    } else if (is.function(x)) {
      walk_code(call("function", formals(x), body(x)))
      walk(environment(x))
    } else if (is.language(x) && !is.expression(x)) {
      walk_code(x)
    } else if (is.list(x) || is.expression(x)) {
      for (part in as.list(unclass(x))) if (!missing(part)) walk(part)
      add("end")
    } else if (is.character(x)) {
      add(c(enc2utf8(as.vector(x)), paste(which(is.na(x)), collapse = " ")))
    } else if (is.atomic(x) || is.null(x)) {
      add(serialize(as.vector(unclass(x)), NULL, version = 2)[-(1:14)])
    } else if (!isS4(x)) {
      is_opaque <<- TRUE
    }
    own <- attributes(x)
    for (key in setdiff(names(own), c("srcref", "srcfile", "wholeSrcref", ".internal.selfref"))) {
      add(key)
      walk(own[[key]])
    }
  }

  walk_environment <- function(env) {
    if (identical(env, topenv(env)) || identical(env, emptyenv())) return(add(environmentName(env)))
    place <- Position(function(other) identical(other, env), seen)
    if (!is.na(place)) return(add(place))
    seen[[length(seen) + 1L]] <<- env
    mentioned <<- c(mentioned, "environment")  # it can keep what a call has read
    for (key in ls(env, all.names = TRUE)) {
      add(key)
      value <- if (key == "...") quote(list(...)) else as.name(key)
      walk(tryCatch(eval(value, env), error = function(error) NULL))
    }
    walk(parent.env(env))
  }

  walk_code <- function(code) {
    add(paste(deparse(code, 500L, control = EXACTLY), collapse = "\n"))
    scan_code(code, character())
  }

  scan_code <- function(code, arguments) {
    if (is.name(code)) {
      mentioned <<- c(mentioned, setdiff(as.character(code), arguments))
    } else if (is.character(code)) {
      add(c(enc2utf8(as.vector(code)), ""))
    } else if (is.call(code) || is.pairlist(code)) {
      if (is.call(code) && is.name(code[[1L]])) {
        head <- as.character(code[[1L]])
        first <- if (length(code) > 1L && !identical(code[[2L]], quote(expr = ))) code[[2L]]
        mentioned <<- c(mentioned, head)
        if (head == "function") arguments <- c(arguments, names(first))
        if (head %in% c("$", "@")) return(scan_code(first, arguments))
        if (head %in% c("::", ":::", "library", "require", "requireNamespace") && !is.call(first)) {
          packages <<- c(packages, as.character(first))
        }
        is_dynamic <<- is_dynamic || (head %in% BY_NAME && !is_settled(head, first, arguments))
      }
      for (part in as.list(code)) if (!missing(part)) scan_code(part, arguments)
    }
  }

  walk(thing)
  list(
    parts = parts,
    mentioned = unique(mentioned),
    packages = unique(packages),
    is_dynamic = is_dynamic || any(c(".GlobalEnv", "globalenv") %in% mentioned),
    is_opaque = is_opaque,
    # Dispatch reaches a method without its name.
    is_method = startsWith(name, ".__") || (is.function(thing) && is_s3_method(name)),
    arguments = if (is.function(thing)) arguments_of(thing, mentioned)
  )
}

# As in do.call(rbind, …) or get("k"). A file that is sourced may mention anything.
is_settled <- function(head, first, arguments) {
  if (head %in% c("source", "sys.source", "parse")) return(FALSE)
  if (!is.name(first)) return(is.character(first))
  !as.character(first) %in% arguments && exists(as.character(first), globalenv(), mode = "function")
}

is_s3_method <- function(name) {
  grepl(".", name, fixed = TRUE) &&
    isTRUE(tryCatch(utils::isS3method(name, envir = globalenv()), error = function(e) FALSE))
}

# Each with a list of its default, which is NULL unless it is a constant; or an empty list.
arguments_of <- function(f, mentioned) {
  given <- as.list(formals(args(f)))
  lapply(given[names(given) != "..."], function(default) {
    if (identical(default, quote(expr = ))) {
      return(if ("missing" %in% mentioned) list(NULL) else list())
    }
    if (!all(all.names(default) %in% c("c", "-", "/", ":", "T", "F"))) return(list(NULL))
    value <- tryCatch(unname(eval(default, baseenv())), error = function(e) NULL)
    if (is.null(value) || !is.atomic(value) || is.complex(value) || anyNA(value)) return(list(NULL))
    if (is.character(value) && "match.arg" %in% mentioned) value <- value[1L]
    list(value, is.logical(value))
  })
}
