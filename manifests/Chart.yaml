# This directory is also a Helm chart. Its template reads the files that kustomize does, so the two cannot drift.
apiVersion: v2
name: berth
description: Gives each key a place on a warm pod, and runs tasks and fast recurring jobs there
version: 0.2.0
kubeVersion: ">=1.30.0-0"
