//! Names a dispatch that does not end. Launches are not waited for, since some kernels need others to run beside them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use hiptracer_store::Launch;

use crate::error::{Error, Result};
use crate::event::Observer;
use crate::runtime::{Handle, Runtime};
use crate::stall::lock;

struct Running {
    /// In the order of their launches.
    dispatches: BTreeMap<u64, String>,
    /// When the first of them became the first.
    since: Instant,
}

pub struct Watchdog {
    running: Arc<Mutex<Running>>,
    count: u64,
}

impl Watchdog {
    /// Gives up if a dispatch takes longer than `limit`.
    pub fn start(limit: Duration, observer: Observer) -> Watchdog {
        let running = Arc::new(Mutex::new(Running { dispatches: BTreeMap::new(), since: Instant::now() }));
        let watched: Weak<Mutex<Running>> = Arc::downgrade(&running);
        std::thread::spawn(move || {
            while let Some(running) = watched.upgrade() {
                std::thread::sleep(Duration::from_millis(20));
                let running = lock(&running);
                if let Some(dispatch) = running.dispatches.values().next().filter(|_| running.since.elapsed() > limit) {
                    observer.give_up(Error::Stuck { dispatch: dispatch.clone(), limit });
                }
            }
        });
        Watchdog { running, count: 0 }
    }

    /// Comes before a launch, whose call may itself wait.
    pub fn begin(&mut self, launch: &Launch) {
        let mut running = lock(&self.running);
        if running.dispatches.is_empty() {
            running.since = Instant::now();
        }
        self.count += 1;
        running.dispatches.insert(self.count, crate::name(launch));
    }

    /// Comes after it.
    pub fn follow(&self, runtime: &Runtime, stream: Handle) -> Result<()> {
        let running = self.running.clone();
        let number = self.count;
        runtime.when_done(stream, move || {
            let mut running = lock(&running);
            if running.dispatches.keys().next() == Some(&number) {
                running.since = Instant::now();
            }
            running.dispatches.remove(&number);
        })
    }
}
