#!/bin/sh
omp -p --mode=json | sed -n 's/.*"type":"text_end".*"content":"\([^"]*\)".*/\1/p' | tail -n 1
