// Package browsertest builds moesim, and tests its reports and its page in
// headless Chromium. The tests skip if there is no Chromium on the PATH.
//
// It is a module of its own, so that moesim does not depend on a browser driver.
// The test cache cannot see moesim's sources from here, so run
//
//	go test -count=1 ./...
//
// and add -screenshots DIR to keep a picture of each layout that is checked.
package browsertest
