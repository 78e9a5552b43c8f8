// Package trie matches MQTT topics against filters without locking readers.
package trie
