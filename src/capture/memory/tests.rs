//! The tracker against a model in which host and device share one plain array.

use super::*;

const SIZE: usize = 40_000;
const MEMORY: Id = Id(1);

/// What a replay would hold: it starts as other garbage, and gets the fills and the device's writes.
struct Replay {
    bytes: Vec<u8>,
    annotations: Vec<Annotation>,
}

impl Sink for Replay {
    fn fill(&mut self, _: Id, _: Option<usize>, offset: usize, bytes: &[u8]) {
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn annotate(&mut self, annotation: Annotation) {
        self.annotations.push(annotation);
    }
}

struct NoCache;

impl Cache for NoCache {
    fn flush(&self, _: Range<usize>) {}
    fn invalidate(&self, _: Range<usize>) {}
}

fn memory(size: usize) -> Memory {
    Memory { device: 1, size, cached: true, shared: false, host_pointer: None, cache: None }
}

struct Rig {
    tracker: Tracker,
    replay: Replay,
    device: *mut u8,
    host: *mut u8,
    /// `None` where the contents are undefined.
    model: Vec<Option<u8>>,
}

impl Rig {
    fn new(method: Method, coherent: bool) -> Self {
        let device = vec![0xdd; SIZE].leak().as_mut_ptr();
        let mut tracker = Tracker::new(method);
        let cache = (!coherent).then(|| Box::new(NoCache) as Box<dyn Cache>);
        tracker.allocate(MEMORY, Memory { cache, ..memory(SIZE) });
        let host = tracker
            .map_shadow(MEMORY, 0..u64::MAX, || Some(device as usize))
            .unwrap_or_else(|| {
                tracker.map_direct(MEMORY, 0..u64::MAX, device as usize);
                device as usize
            });
        let replay = Replay { bytes: vec![0xee; SIZE], annotations: Vec::new() };
        Self { tracker, replay, device, host: host as *mut u8, model: vec![None; SIZE] }
    }

    fn side(&self, base: *mut u8) -> &'static mut [u8] {
        // SAFETY: both sides have this size, and the test has one thread.
        unsafe { std::slice::from_raw_parts_mut(base, SIZE) }
    }

    fn host_writes(&mut self, bytes: Range<usize>, value: u8) {
        self.side(self.host)[bytes.clone()].fill(value);
        self.model[bytes].fill(Some(value));
    }

    fn submit(&mut self, work: u64, bytes: &Range<usize>, kind: DeviceUse) {
        self.tracker.scan(1, &mut self.replay);
        let bytes = bytes.start as u64..bytes.end as u64;
        self.tracker.start(
            [DeviceAccess { work: Work(work), memory: MEMORY, bytes, kind }].into_iter(),
            &mut self.replay,
        );
    }

    fn assert_holds(&self, name: &str, side: &[u8], except: &[Range<usize>]) {
        let is_wrong = |at: &usize| self.model[*at].is_some_and(|value| value != side[*at]);
        let wrong =
            (0..SIZE).filter(is_wrong).find(|at| !except.iter().any(|bytes| bytes.contains(at)));
        assert_eq!(wrong, None, "{name} differs from the model");
    }
}

fn random_session(method: Method, coherent: bool, seed: u64) {
    let (mut rig, mut random) = (Rig::new(method, coherent), fastrand::Rng::with_seed(seed));
    // The work or image, its bytes, its value, and whether the live device has written it yet.
    let mut busy: Vec<(u64, Range<usize>, u8, bool)> = Vec::new();
    let is_image = |number: u64| number.is_multiple_of(4);
    for number in 1..60 {
        // Few values, so that writes often restore what was there before.
        let (value, atom) = (random.u8(..3), if coherent { 1 } else { 256 });
        let start = random.usize(..SIZE / atom) * atom;
        let size = if random.bool() { random.usize(1..40) } else { random.usize(1..9000) };
        let bytes = start..(start + size.next_multiple_of(atom)).min(SIZE);
        let is_free =
            busy.iter().all(|other| other.1.end <= bytes.start || bytes.end <= other.1.start);
        match random.u8(..4) {
            0 if is_free => rig.host_writes(bytes, value),
            1 if is_free => {
                let kind = if random.bool() { DeviceUse::MayWrite } else { DeviceUse::Overwrites };
                if is_image(number) {
                    let extent = bytes.start as u64..bytes.end as u64;
                    rig.tracker.bind_opaque(Id(number), MEMORY, extent, &mut rig.replay);
                    rig.tracker.scan(1, &mut rig.replay);
                } else {
                    rig.submit(number, &bytes, kind);
                }
                // In replay the device is always quick; live it takes its time.
                rig.replay.bytes[bytes.clone()].fill(value);
                rig.model[bytes.clone()].fill(Some(value));
                busy.push((number, bytes, value, false));
            }
            step @ (2 | 3) if !busy.is_empty() => {
                let at = random.usize(..busy.len());
                let (number, bytes, value, written) = busy[at].clone();
                if !written {
                    rig.side(rig.device)[bytes.clone()].fill(value);
                    busy[at].3 = true;
                }
                if step == 3 {
                    busy.swap_remove(at);
                    if is_image(number) {
                        rig.tracker.unbind_opaque(Id(number));
                        rig.model[bytes].fill(None);
                    } else {
                        rig.tracker.refresh(&[Work(number)], &mut rig.replay);
                    }
                }
            }
            _ => {
                rig.tracker.scan(1, &mut rig.replay);
                let unwritten: Vec<_> =
                    busy.iter().filter(|it| !it.3).map(|it| it.1.clone()).collect();
                rig.assert_holds("the device", rig.side(rig.device), &unwritten);
                rig.assert_holds("the replay", &rig.replay.bytes, &[]);
            }
        }
        let pending: Vec<_> = busy.iter().map(|it| it.1.clone()).collect();
        rig.assert_holds("the host", rig.side(rig.host), &pending);
    }
}

#[test]
fn every_method_keeps_host_device_and_replay_equal_to_the_model() {
    for method in [Method::Auto, Method::Compare, Method::Direct] {
        for seed in 0..30 {
            random_session(method, seed % 5 != 0, seed);
        }
    }
}

#[test]
fn results_written_before_the_first_map_are_seen() {
    let device = vec![7u8; SIZE];
    let mut rig = Rig::new(Method::Auto, true);
    rig.tracker.allocate(MEMORY, memory(SIZE));
    rig.submit(1, &(5000..6000), DeviceUse::MayWrite);
    rig.tracker.refresh(&[Work(1)], &mut rig.replay);
    let host =
        rig.tracker.map_shadow(MEMORY, 0..u64::MAX, || Some(device.as_ptr() as usize)).unwrap();
    assert_eq!(rig.side(host as *mut u8)[5000..6000], [7; 1000]);
}

#[test]
fn a_blind_tracker_still_shows_the_host_every_result() {
    let mut rig = Rig::new(Method::Auto, true);
    rig.host_writes(0..10, 1);
    rig.tracker.go_blind(&mut rig.replay);
    rig.side(rig.device)[30_000] = 9;
    rig.tracker.refresh(&[], &mut rig.replay);
    assert_eq!((rig.side(rig.host)[30_000], rig.side(rig.device)[5]), (9, 1));
}

#[test]
fn a_polled_flag_in_slow_memory_arrives_while_other_work_is_waited_for() {
    let mut rig = Rig::new(Method::Auto, true);
    rig.tracker.allocate(MEMORY, Memory { cached: false, ..memory(SIZE) });
    let device = rig.device as usize;
    rig.host = rig.tracker.map_shadow(MEMORY, 0..u64::MAX, || Some(device)).unwrap() as *mut u8;
    rig.submit(1, &(0..4), DeviceUse::MayWrite);
    rig.side(rig.device)[0] = 9;
    let seen = Vec::from_iter((2..20).map(|frame| {
        rig.submit(frame, &(100..200), DeviceUse::MayWrite);
        rig.tracker.refresh(&[Work(frame)], &mut rig.replay);
        rig.tracker.refresh_unasked();
        rig.side(rig.host)[0]
    }));
    // At first it could be a frame in flight, which is not worth reading.
    assert_eq!((seen.first(), seen.last()), (Some(&0), Some(&9)));
}

#[test]
fn only_changed_bytes_under_a_pending_read_are_reported() {
    for method in [Method::Auto, Method::Compare] {
        let mut rig = Rig::new(method, true);
        rig.host_writes(0..300, 1);
        rig.submit(1, &(100..200), DeviceUse::Reads);
        rig.host_writes(100..200, 1);
        rig.host_writes(200..300, 2);
        rig.tracker.scan_pending_reads(&mut rig.replay);
        assert_eq!(rig.replay.annotations, []);
        rig.host_writes(150..160, 2);
        rig.tracker.scan_pending_reads(&mut rig.replay);
        assert_eq!(
            rig.replay.annotations,
            [Annotation::HostWrite { memory: 1, offset: 150, size: 10 }]
        );
    }
}

#[test]
fn writes_outside_the_flushed_range_are_reported() {
    let mut rig = Rig::new(Method::Auto, false);
    rig.host_writes(0..600, 1);
    rig.tracker.flush(MEMORY, 0..512, &mut rig.replay);
    rig.tracker.scan(1, &mut rig.replay);
    assert_eq!(
        rig.replay.annotations,
        [Annotation::Unflushed { memory: 1, offset: 512, size: 88 }]
    );
}

#[test]
fn small_allocations_that_come_and_go_each_get_their_own_writes() {
    let (mut tracker, mut random) = (Tracker::new(Method::Auto), fastrand::Rng::with_seed(3));
    let mut sink = Replay { bytes: vec![0; SIZE], annotations: Vec::new() };
    // The id, the device's bytes, the host's, and what both should hold.
    let mut living: Vec<(Id, _, _, _)> = Vec::new();
    for number in 1..400 {
        if living.len() > 8 {
            tracker.free(living.remove(random.usize(..8)).0);
        }
        let (id, size) = (Id(number), random.usize(1..SIZE));
        let mut device = vec![0; size];
        tracker.allocate(id, memory(size));
        let host = tracker.map_shadow(id, 0..u64::MAX, || Some(device.as_mut_ptr() as usize));
        // SAFETY: the shadow has this size until it is freed.
        let host = unsafe { std::slice::from_raw_parts_mut(host.unwrap() as *mut u8, size) };
        living.push((id, device, host, vec![0; size]));
        for (_, _, host, model) in living.iter_mut().filter(|_| number % 5 != 0) {
            let (at, value) = (random.usize(..host.len()), random.u8(1..));
            if random.u8(..3) == 0 {
                (host[at], model[at]) = (value, value);
            }
        }
        tracker.scan(1, &mut sink);
        assert!(living.iter().all(|(_, device, host, model)| device == model && host == model));
    }
}

#[test]
fn writes_are_found_where_all_pages_are_present_and_where_few_are() {
    const SIZES: [usize; 5] = [300 << 10, 300 << 10, 700 << 10, 900 << 10, 3 << 20];
    let (mut tracker, mut random) = (Tracker::new(Method::Auto), fastrand::Rng::with_seed(4));
    let mut sink = Replay { bytes: vec![0; 3 << 20], annotations: Vec::new() };
    let mut sides = Vec::from_iter((1..).zip(SIZES).map(|(id, size)| {
        let mut device = vec![0u8; size];
        tracker.allocate(Id(id), memory(size));
        let host = tracker.map_shadow(Id(id), 0..u64::MAX, || Some(device.as_mut_ptr() as usize));
        // SAFETY: the shadow has this size for as long as the tracker lives.
        (device, unsafe { std::slice::from_raw_parts_mut(host.unwrap() as *mut u8, size) })
    }));
    for value in 1..=120 {
        let host = &mut sides[random.usize(..SIZES.len())].1;
        let start = random.usize(..host.len());
        let end = host.len().min(start + if random.bool() { 1 } else { 1 << 20 });
        host[if value % 16 == 0 { 0 } else { start }..end].fill(value);
        tracker.scan(1, &mut sink);
        assert!(sides.iter().all(|(device, host)| device == host));
    }
}
