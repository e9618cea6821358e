// A second verifier, written from docs/audit-format.md on Go's sumdb packages.
//
//	outsider FIRST-KEY EXPORT PROOF [CHECKPOINT...]
package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func split(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func open(signed string, keys ...note.Verifier) (tlog.Tree, []string) {
	lines := split(must(note.Open([]byte(signed), note.VerifierList(keys...))).Text)
	size := must(strconv.ParseInt(lines[1], 10, 64))
	return tlog.Tree{N: size, Hash: must(tlog.ParseHash(lines[2]))}, lines[3:]
}

// leaf returns the hashed bytes of a record's line, once its body has matched its seal.
func leaf(line string) []byte {
	var record struct {
		Seal, Salt string
		Body       json.RawMessage
	}
	check(json.Unmarshal([]byte(line), &record))
	if record.Body != nil {
		mac := hmac.New(sha256.New, must(hex.DecodeString(record.Salt)))
		mac.Write(record.Body)
		if hex.EncodeToString(mac.Sum(nil)) != record.Seal {
			log.Fatal("a body does not match its seal")
		}
	}
	header, _, _ := strings.Cut(line, `,"hash":"`)
	return []byte(header + "}")
}

type store []tlog.Hash

func (s store) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	for _, index := range indexes {
		hashes = append(hashes, s[index])
	}
	return hashes, nil
}

func main() {
	lines := split(read(os.Args[2]))
	var heading struct {
		Keys       []string
		Checkpoint string
	}
	check(json.Unmarshal([]byte(lines[0]), &heading))

	key := must(note.NewVerifier(os.Args[1]))
	keys := []note.Verifier{key}
	var earlier []tlog.Tree
	for _, handover := range heading.Keys[1:] {
		tree, extensions := open(handover, key)
		key = must(note.NewVerifier(strings.TrimPrefix(extensions[0], "next-key ")))
		keys, earlier = append(keys, key), append(earlier, tree)
	}
	head, _ := open(heading.Checkpoint, key)

	var hashes store
	for index, line := range lines[1:] {
		hashes = append(hashes, must(tlog.StoredHashes(int64(index), leaf(line), hashes))...)
	}
	if int64(len(lines)-1) != head.N || must(tlog.TreeHash(head.N, hashes)) != head.Hash {
		log.Fatal("the records do not match the checkpoint")
	}
	for _, path := range os.Args[4:] {
		tree, _ := open(read(path), keys...)
		earlier = append(earlier, tree)
	}
	for _, tree := range earlier {
		proof := must(tlog.ProveTree(head.N, tree.N, hashes))
		check(tlog.CheckTree(proof, head.N, head.Hash, tree.N, tree.Hash))
	}

	top, signed, _ := strings.Cut(read(os.Args[3]), "\n\n")
	fields := split(top)
	var extra struct{ Records []string }
	encoded := strings.TrimPrefix(fields[1], "extra ")
	check(json.Unmarshal(must(base64.StdEncoding.DecodeString(encoded)), &extra))
	index := must(strconv.ParseInt(strings.TrimPrefix(fields[2], "index "), 10, 64))
	var path tlog.RecordProof
	for _, field := range fields[3:] {
		path = append(path, must(tlog.ParseHash(field)))
	}
	tree, _ := open(signed, key)
	check(tlog.CheckRecord(path, tree.N, tree.Hash, index, tlog.RecordHash(leaf(extra.Records[0]))))
	fmt.Printf("%d records, %d earlier checkpoints, record %d proved\n", head.N, len(earlier), index)
}
