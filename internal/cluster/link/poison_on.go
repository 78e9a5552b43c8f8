//go:build poison

package link

// poison overwrites released batches, so that tests see a use after release.
const poison = true
