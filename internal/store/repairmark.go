package store

// RepairMark is the key of an object that Repair leaves, so that the next start
// knows that objects may be missing. Its user deletes it.
const RepairMark = "!"
