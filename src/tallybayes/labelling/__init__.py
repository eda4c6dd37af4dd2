"""`tallybayes label`: from an unlabelled file to a model. It runs on the server, and needs its extra.

pool        the rows to label, and their random order
labels      the labels so far, and the file that keeps them
clustering  which rows are alike
fitting     the model of the labels so far, and how good it is
encoding    an encoder's vectors, made ahead and kept
session     the row to ask next, and the thread that keeps the model up with the labels
start       beginning a session, or resuming one
routes      what the page calls
"""
