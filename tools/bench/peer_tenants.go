// The Go side of tenants.c. Go has no weights, so every goroutine competes alike.
package main

import "time"

func tenantJob() string {
	const pause = 100 * time.Millisecond
	calibrate()
	startLoops(arg(200))
	time.Sleep(pause)
	var times []time.Duration
	for start := time.Now(); len(times) == 0 || time.Since(start) < time.Second; time.Sleep(pause) {
		took, submitted := make(chan time.Duration), time.Now()
		go func() {
			spinFor(30 * time.Millisecond)
			took <- time.Since(submitted)
		}()
		times = append(times, <-took)
	}
	return dist(times)
}
