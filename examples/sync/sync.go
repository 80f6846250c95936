package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const (
	day = 24 * time.Hour
	// overlap is read again on each run, for readings that reach the API late.
	overlap = 3 * time.Hour
)

// A series is one resolution, and the longest range that the API gives of it.
// Long ranges and full pages make the fewest requests.
type series struct {
	name            string
	period, longest time.Duration
}

var allSeries = []series{{"daily", day, 31 * day}, {"hourly", time.Hour, 7 * day}}

// synchronize brings the file at path up to date. A first run starts at since.
func synchronize(ctx context.Context, source api, path string, since time.Time) (added int, err error) {
	db, err := load(path)
	if err != nil {
		return 0, err
	}
	now := time.Now()
	for _, s := range allSeries {
		from := since
		if cursor, ok := db.Cursors[s.name]; ok {
			from = cursor.Add(-overlap)
		}
		// A reading is dated by the start of its period, which was not over last time.
		for from = from.Truncate(s.period); from.Before(now); from = from.Add(s.longest) {
			to := from.Add(min(s.longest, now.Sub(from)))
			rows, err := source.readings(ctx, s.name, from, to)
			if err != nil {
				return added, err
			}
			added += db.put(s.name, rows)
			db.Cursors[s.name] = to
			if err := db.save(path); err != nil {
				return added, err
			}
		}
	}
	return added, nil
}

// A database stands in for yours. Cursors are saved with the rows that they cover.
type database struct {
	Cursors map[string]time.Time `json:"cursors"`
	Litres  map[string]int       `json:"litres"`
}

func load(path string) (database, error) {
	db := database{map[string]time.Time{}, map[string]int{}}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return db, nil
	} else if err != nil {
		return db, err
	}
	err = json.Unmarshal(content, &db)
	return db, err
}

// put replaces the rows that it already has, so the overlap makes no duplicates.
func (db database) put(resolution string, rows []reading) (added int) {
	before := len(db.Litres)
	for _, r := range rows {
		db.Litres[fmt.Sprintf("%s/%d/%s", resolution, r.DeviceID, r.Time.Format(time.RFC3339))] = r.Litres
	}
	return len(db.Litres) - before
}

func (db database) save(path string) error {
	content, err := json.Marshal(db)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", content, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path) // a killed run leaves the old file whole
}
