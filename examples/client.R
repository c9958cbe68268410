# Scores a CSV file with a running `automl serve`: Rscript client.R http://127.0.0.1:8080 new.csv
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[2], check.names = FALSE, na.strings = "")
body <- jsonlite::toJSON(list(dataframe_records = rows), na = "null", digits = NA)
response <- httr::POST(paste0(arguments[1], "/invocations"), body = body, httr::content_type_json())
answer <- jsonlite::fromJSON(httr::content(response, "text", encoding = "UTF-8"))
if (httr::http_error(response)) stop(answer$message)
writeLines(as.character(answer$predictions))
