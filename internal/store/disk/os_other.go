//go:build !linux

package disk

func (f osFile) allocate(from, to int64) error { return f.writeZeros(from, to) }
