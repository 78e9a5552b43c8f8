//go:build poison

package engine

// poison overwrites released messages, so that tests see a use after release.
const poison = true
