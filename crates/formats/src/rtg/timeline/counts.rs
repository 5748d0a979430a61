//! How many lines there are of each kind.

use std::io::{self, Write};

use hiptracer_live::rtg::record::{Api, PacketKind, Record, Side};

use crate::rtg::parsed::Family;

macro_rules! counts {
    ($($name:ident $label:literal $always:literal;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Count { $($name),* }

        /// Each label, and whether it is printed for a count of 0. Those of 2025 are not.
        const LABELS: &[(&str, bool)] = &[$(($label, $always)),*];
    };
}

counts! {
    Skipped "total skipped lines" true;
    HsaCall "api hsa lines" true;
    HostDispatch "host dispatch hsa lines" true;
    Dispatch "dispatch hsa lines" true;
    HostBarrier "host barrier hsa lines" true;
    Barrier "barrier hsa lines" true;
    HostVendor "host vendor hsa lines" false;
    Vendor "vendor hsa lines" false;
    Copy "copy hsa lines" true;
    MissedHsa "missed hsa lines" true;
    HipCall "api hip lines" true;
    MissedHip "missed hip lines" true;
    Range "roctx lines" false;
    MissedRange "missed roctx lines" false;
    ProfileWhole "prof ts opx hcc lines" true;
    ProfileEnqueued "prof ts op hcc lines" true;
    ProfileTimes "prof ts hcc lines" true;
    ProfileId "prof op hcc lines" true;
    Profile "prof hcc lines" true;
    MissedProfile "missed hcc lines" true;
    Unfinished "unfinished strace lines" true;
    Resumed "resumed strace lines" true;
    Complete "complete strace lines" true;
    SameStart "duplicate gap ts" true;
    Wrapped "wrapped gap event" true;
    Gap "okay gap event" true;
}

impl Count {
    #[inline]
    pub fn of(record: &Record) -> Count {
        match record {
            Record::Call(call) if call.api == Api::Hip => Count::HipCall,
            Record::Call(_) => Count::HsaCall,
            Record::Range(_) => Count::Range,
            Record::Packet(packet) => match (packet.kind, packet.side) {
                (PacketKind::Dispatch(_), Side::Host { .. }) => Count::HostDispatch,
                (PacketKind::Dispatch(_), Side::Gpu(_)) => Count::Dispatch,
                (PacketKind::Barrier(_), Side::Host { .. }) => Count::HostBarrier,
                (PacketKind::Barrier(_), Side::Gpu(_)) => Count::Barrier,
                (PacketKind::Vendor(_), Side::Host { .. }) => Count::HostVendor,
                (PacketKind::Vendor(_), Side::Gpu(_)) => Count::Vendor,
                (PacketKind::Copy(_), _) => Count::Copy,
            },
            Record::Profile(profile) if profile.id.is_none() => Count::ProfileTimes,
            Record::Profile(profile) if profile.enqueued.is_some() => Count::ProfileEnqueued,
            Record::Profile(_) => Count::ProfileWhole,
        }
    }

    pub fn missed(family: Family) -> Count {
        [Count::MissedHip, Count::MissedHsa, Count::MissedRange, Count::MissedProfile][family as usize]
    }
}

#[derive(Default)]
pub struct Counts([u64; LABELS.len()]);

impl Counts {
    pub fn add(&mut self, count: Count) {
        self.0[count as usize] += 1;
    }

    pub fn has_host_lines(&self) -> bool {
        self.0[Count::HostDispatch as usize] + self.0[Count::HostBarrier as usize] > 0
    }

    /// Whether there were lines, and none was like a trace's.
    pub fn are_all_skipped(&self) -> bool {
        self.0[Count::Skipped as usize] > 0 && self.0.iter().sum::<u64>() == self.0[Count::Skipped as usize]
    }

    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut shown = LABELS.iter().zip(self.0).filter(|&(&(_, always), count)| always || count > 0);
        shown.try_for_each(|((label, _), count)| writeln!(out, "{label:>23}: {count}"))
    }
}
