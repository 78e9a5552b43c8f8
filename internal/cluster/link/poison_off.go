//go:build !poison

package link

const poison = false
