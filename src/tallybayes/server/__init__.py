"""`tallybayes serve`: a model file behind HTTP. It needs the `server` extra. `label` runs on it too.

running     the socket, the token and uvicorn
upgrades    requests that offer HTTP/2
app         what every request passes through
routes      the routes of `serve`
access      who may call: tokens, hosts and origins
wire        JSON bodies in and out, and their limits
rows        a body's rows as a batch
questions   /predict and /explain
batching    single texts that arrive together, answered as one batch
snapshot    one version of the model, which never changes
teaching    /learn, /correct, /forget and the page's Undo
keeper      the thread that follows the model file, and saves lessons to it
receipts    idempotency keys, kept in step with the model file
logs, metrics, openapi, page
"""
