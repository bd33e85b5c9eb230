## The PTX simulator and its stand-in driver.
