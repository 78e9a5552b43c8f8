package wire

import "encoding/binary"

// Nearly every transfer is a whole message with no state, and nearly every
// disposition accepts. Going through the general reader and writer, those would
// take a quarter of a broker's time.

// PlainHeadSize is the length of what AppendPlainHead appends.
const PlainHeadSize = 32

// AppendPlainHead appends a transfer of a whole message up to its payload,
// which must follow. The delivery's tag is its ID.
func AppendPlainHead(dst []byte, channel uint16, handle, deliveryID uint32, settled bool, payloadSize int) []byte {
	const fields, listSize = 5, PlainHeadSize - FrameHeaderSize - 5
	start := len(dst)
	dst = append(dst, make([]byte, PlainHeadSize)...)
	head := (*[PlainHeadSize]byte)(dst[start:])
	binary.BigEndian.PutUint32(head[0:], uint32(PlainHeadSize+payloadSize))
	head[4] = FrameHeaderSize / 4
	binary.BigEndian.PutUint16(head[6:], channel)
	head[9], head[10], head[11], head[12], head[13] = codeSmallUlong, byte(KindTransfer), codeList8, listSize, fields
	head[14], head[19], head[24], head[25], head[30], head[31] = codeUint, codeUint, codeBinary8, 4, codeUint0, codeFalse
	binary.BigEndian.PutUint32(head[15:], handle)
	binary.BigEndian.PutUint32(head[20:], deliveryID)
	binary.BigEndian.PutUint32(head[26:], deliveryID)
	if settled {
		head[31] = codeTrue
	}
	return dst
}

// decodePlain takes a transfer that has its handle, ID and tag, and at most
// its format and two flags after them. It leaves anything else to the reader.
func (t *Transfer) decodePlain(body []byte) bool {
	fields, end := shortList(body, KindTransfer)
	if fields < 4 || fields > 6 {
		return false
	}
	handle, rest := cutUint(body[shortListStart:end])
	id, rest := cutUint(rest)
	if len(rest) < 2 || rest[0] != codeBinary8 || rest[1] > maxIDSize || len(rest) < 2+int(rest[1]) {
		return false
	}
	tagEnd := 2 + int(rest[1])
	tag := rest[2:tagEnd:tagEnd]
	format, flags := cutUint(rest[tagEnd:])
	if flags == nil || len(flags) != fields-4 {
		return false
	}
	for _, flag := range flags {
		if flag != codeTrue && flag != codeFalse && flag != codeNull {
			return false
		}
	}
	*t = Transfer{}
	t.Handle, t.DeliveryID, t.DeliveryTag, t.MessageFormat = handle, Some(id), tag, Some(format)
	t.Settled, t.More = len(flags) > 0 && flags[0] == codeTrue, len(flags) > 1 && flags[1] == codeTrue
	t.Payload = body[end:]
	return true
}

// decodePlain takes a disposition by which a receiver accepts and settles. It
// leaves anything else to the reader.
func (d *Disposition) decodePlain(body []byte) bool {
	const settledAndAccepted = string(rune(codeTrue)) + plainAccepted
	fields, end := shortList(body, KindDisposition)
	if fields != 5 || end != len(body) || end == shortListStart || body[shortListStart] != codeTrue {
		return false
	}
	first, rest := cutUint(body[shortListStart+1:])
	var last Optional[uint32]
	if len(rest) > 0 && rest[0] == codeNull {
		rest = rest[1:]
	} else {
		last.Value, rest = cutUint(rest)
		last.Set = true
	}
	if string(rest) != settledAndAccepted {
		return false
	}
	*d = Disposition{}
	d.Role, d.First, d.Last, d.Settled, d.State.Kind = Receiver, first, last, true, KindAccepted
	return true
}

// shortListStart is where the fields of a shortList start.
const shortListStart = 6

// shortList returns the count and the end of the fields of a performative in
// its shortest encoding, or zeros if body starts with anything else.
func shortList(body []byte, kind Kind) (fields, end int) {
	if len(body) < shortListStart || body[0] != codeDescribed || body[1] != codeSmallUlong ||
		body[2] != byte(kind) || body[3] != codeList8 {
		return 0, 0
	}
	if end = shortListStart - 1 + int(body[4]); end < shortListStart || end > len(body) {
		return 0, 0
	}
	return int(body[5]), end
}

// cutUint returns a nil rest if b does not start with a uint.
func cutUint(b []byte) (value uint32, rest []byte) {
	switch {
	case len(b) >= 1 && b[0] == codeUint0:
		return 0, b[1:]
	case len(b) >= 2 && b[0] == codeSmallUint:
		return uint32(b[1]), b[2:]
	case len(b) >= 5 && b[0] == codeUint:
		return binary.BigEndian.Uint32(b[1:]), b[5:]
	}
	return 0, nil
}
