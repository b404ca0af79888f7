//! The one way to change size while running: grow by a replacement slice, and shrink in place.

/// How big one pod set of an owner that can be resized is, and wants to be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    /// The index of the pod set.
    pub(super) pod_set: u8,
    pub(super) wanted: i32,
    /// The places that are taken, by pods that are stopping too.
    pub(super) occupied: i32,
    /// The reservation is too small whatever the count, as when a gated pod has a place and requests
    /// more than the others leave.
    pub(super) needs_slice: bool,
}

/// The slice that is to replace the running Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slice {
    /// The slice holds no quota. `matches` says whether it describes the owner.
    Waiting { matches: bool },
    /// The slice holds quota, and waits for its admission checks.
    Reserved,
    /// The slice is about to take over.
    Admitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resize {
    Keep,
    CreateSlice,
    RewriteSlice,
    DeleteSlice,
    ShrinkTo(i32),
}

/// `reserved` is the size of that pod set in the running Workload.
pub(super) fn next_resize(reserved: i32, size: Size, slice: Option<Slice>) -> Resize {
    let must_grow = size.wanted > reserved || size.needs_slice;
    // A slice must cover the pods that are still stopping, so it waits for them when it is smaller.
    let can_grow = must_grow && size.wanted >= size.occupied.max(1);
    let needed = size.wanted.max(size.occupied);
    match slice {
        None if can_grow => Resize::CreateSlice,
        None if needed < reserved => Resize::ShrinkTo(needed),
        Some(Slice::Waiting { .. } | Slice::Reserved) if !can_grow => Resize::DeleteSlice,
        Some(Slice::Waiting { matches: false }) => Resize::RewriteSlice,
        _ => Resize::Keep,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(wanted: i32, occupied: i32) -> Size {
        Size { pod_set: 0, wanted, occupied, needs_slice: false }
    }

    #[test]
    fn growth_takes_one_slice_which_follows_the_owner_until_it_holds_quota() {
        assert_eq!(next_resize(3, size(5, 3), None), Resize::CreateSlice);
        assert_eq!(
            next_resize(3, size(5, 3), Some(Slice::Waiting { matches: true })),
            Resize::Keep
        );
        assert_eq!(
            next_resize(3, size(6, 3), Some(Slice::Waiting { matches: false })),
            Resize::RewriteSlice
        );
        assert_eq!(next_resize(3, size(6, 3), Some(Slice::Reserved)), Resize::Keep);
        assert_eq!(
            next_resize(3, size(3, 3), Some(Slice::Waiting { matches: false })),
            Resize::DeleteSlice
        );
        assert_eq!(next_resize(3, size(2, 3), Some(Slice::Admitted)), Resize::Keep);
    }

    #[test]
    fn larger_pods_take_a_slice_of_the_same_count() {
        assert_eq!(
            next_resize(3, Size { needs_slice: true, ..size(3, 1) }, None),
            Resize::CreateSlice
        );
    }

    #[test]
    fn quota_is_given_up_only_as_pods_stop() {
        assert_eq!(next_resize(5, size(2, 5), None), Resize::Keep);
        assert_eq!(next_resize(5, size(2, 4), None), Resize::ShrinkTo(4));
        assert_eq!(next_resize(4, size(2, 1), None), Resize::ShrinkTo(2));
        assert_eq!(next_resize(2, size(2, 0), None), Resize::Keep);
        assert_eq!(next_resize(2, size(0, 0), None), Resize::ShrinkTo(0));
    }
}
