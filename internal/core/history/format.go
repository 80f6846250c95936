package history

// This is how history is stored. Released pages must keep opening.
//
// A table is named by its kind's letter, a class, a dot and a period, as in
// d1.20822. Class 0 is accounts and global, 1 keys, and 2 what is kept for a
// week. A period counts UTC hours (h, t) or days from 1970.
//
// Callers are spread over pages 0 to 1023 by a hash. A page is entries in the
// order of their ids: 16 bytes of id, a length and a value. Numbers are varints,
// a text has its length before it, and times are Unix seconds.
//
//	Table  An entry's id             Its value
//	h, d   a caller                  for each limit: its name, used, estimated, refused
//	w      a caller                  the same, and then start and end
//	r      a caller                  for each run: the counter's id, quota, shadow, limit,
//	                                 route, origin, plan, first, last, count, used
//	t      a minute                  as in h, with requests as used. A name of one byte
//	                                 from 0 to 4 is an outcome
//	a0.0   a caller                  expiry, id, name, plan
//	g0.0   a caller                  expiry, plan, and each limit's name and quota
//	l0.0   a caller                  expiry, count, quota
//	c0.0   letter, class and period  expiry
//	e0.0   a caller                  expiry
//
// Tables t, c0.0 and e0.0 have only page 0, and l0.0 has a page for each limit.
//
// A node merges its changes into up to 128 pages in one atomic step, together
// with a page of its own, named "~" and a random id, that holds the step's
// number. That is how a step that is sent twice counts once, and how a node knows
// which of its steps a table has lost.
//
// The file keeps a table in a bucket named by the policy's name, a zero byte and
// the table's. Redis keeps it in the hash cupo:1:history:NAME:TABLE, which expires
// with it, with 8 random bytes before each page.
