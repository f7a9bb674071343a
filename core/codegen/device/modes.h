// The core's arithmetic modes, which stay as the last kernel left them. Each of these sets one for
// as long as it lives. It must outlive the TPipe, whose destructor waits for every pipe.

// Makes half and bfloat16 overflow to infinity and keep NaN. In the other mode they saturate.
class IeeeHalves {
 public:
  __aicore__ inline IeeeHalves() : before_(GetCtrlSpr<48, 48>()) { SetCtrlSpr<48, 48>(1); }
  __aicore__ inline ~IeeeHalves() { SetCtrlSpr<48, 48>(before_); }

 private:
  int64_t before_;
};

// Makes casts to integers saturate. In the other mode they wrap.
class SaturatingCasts {
 public:
  __aicore__ inline SaturatingCasts() : before_(GetSaturationFlag<SaturationMode::CAST>()) {
    SetSaturationFlag<SaturationMode::CAST>(true);
  }
  __aicore__ inline ~SaturatingCasts() { SetSaturationFlag<SaturationMode::CAST>(before_); }

 private:
  bool before_;
};
