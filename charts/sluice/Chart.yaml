apiVersion: v2
name: sluice
description: A job queue for Kubernetes that replaces Kueue in place
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [batch, gpu, kueue, queue, quota]
